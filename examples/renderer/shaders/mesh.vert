#version 450
#include "frame.glsl"

layout(push_constant) uniform Draw { mat4 model; };

layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
#if SKINNED
layout(location = 3) in uvec4 joints;
layout(location = 4) in vec4 weights;
layout(set = 1, binding = 1) readonly buffer Skeleton { mat4 bones[]; };
#endif

layout(location = 0) out vec3 world_position;
layout(location = 1) out vec3 world_normal;
layout(location = 2) out vec2 surface_uv;

void main() {
    mat4 to_world = model;
#if SKINNED
    mat4 pose = mat4(0.0);
    for (int i = 0; i < 4; ++i) pose += weights[i] * bones[joints[i]];
    to_world *= pose;
#endif
    world_position = vec3(to_world * vec4(position, 1.0));
    world_normal = mat3(to_world) * normal;
    surface_uv = uv;
    gl_Position = frame.view_projection * vec4(world_position, 1.0);
}
