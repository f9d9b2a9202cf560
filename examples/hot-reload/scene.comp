#version 450
// Renders one pixel. Edit and save this file while viewer.py and `gpubuild watch` run.

layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Frame { uvec2 size; float seconds; };
layout(binding = 0) writeonly buffer Image { uint pixels[]; };

const vec3 TINT = vec3(1.0, 0.5, 0.2);

void main() {
    uvec2 pixel = gl_GlobalInvocationID.xy;
    vec2 position = (2.0 * vec2(pixel) - vec2(size)) / float(size.y);
    float ripple = 0.6 + 0.4 * sin(12.0 * length(position) - 3.0 * seconds);
    pixels[pixel.y * size.x + pixel.x] = packUnorm4x8(vec4(ripple * TINT, 1.0));
}
