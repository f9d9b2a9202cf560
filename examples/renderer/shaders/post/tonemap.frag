#version 450

layout(constant_id = 0) const float GAMMA = 2.2;
layout(binding = 0) uniform sampler2D scene;

layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    vec3 light = texture(scene, uv).rgb;
    colour = vec4(pow(light / (1.0 + light), vec3(1.0 / GAMMA)), 1.0);
}
