#version 450
// gather-offsets: the offset is known only at run time.
layout(binding = 0) uniform sampler2D depths;
layout(push_constant) uniform Push { ivec2 offset; };
layout(location = 0) in vec2 uv;
layout(location = 0) out float edge;

void main() {
    edge = distance(textureGather(depths, uv), textureGatherOffset(depths, uv, offset));
}
