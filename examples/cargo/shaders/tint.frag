#version 450
#include "palette.glsl"

layout(location = 0) in vec3 albedo;
layout(location = 0) out vec4 color;

void main() {
    color = vec4(albedo * TINT, 1.0);
}
