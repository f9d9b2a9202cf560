#version 450
#include "frame.glsl"
#include "lighting.glsl"

#define LOW 0
#define HIGH 1

layout(set = 0, binding = 2) uniform sampler2DShadow shadow_map;
layout(set = 1, binding = 0) uniform sampler2D albedo_map;

layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 0) out vec4 colour;

float sunlight() {
#if SHADOWS
    vec3 at = vec3(frame.sun_projection * vec4(position, 1.0));
#if QUALITY == HIGH
    return dot(textureGather(shadow_map, at.xy, at.z), vec4(0.25));
#else
    return texture(shadow_map, at);
#endif
#else
    return 1.0;
#endif
}

void main() {
    vec4 albedo = texture(albedo_map, uv);
    vec3 n = normalize(normal);
    vec3 lit = sunlight() * shade(albedo.rgb, position, n, frame.to_sun);
    if (albedo.a < 0.5) discard;
    colour = vec4(lit + point_lights(albedo.rgb, position, n), 1.0);
}
