#ifndef LIGHTING_GLSL
#define LIGHTING_GLSL

#include "frame.glsl"

struct Light {
    vec3 position;
    float radius;
    vec3 colour;
};

layout(set = 0, binding = 1) uniform Lights {
    Light lights[MAX_LIGHTS];
    uint light_count;
};

vec3 shade(vec3 albedo, vec3 position, vec3 normal, vec3 to_light) {
    vec3 halfway = normalize(to_light + normalize(frame.eye - position));
    float highlight = pow(max(dot(normal, halfway), 0.0), 48.0);
    return (albedo + highlight) * max(dot(normal, to_light), 0.0);
}

vec3 point_lights(vec3 albedo, vec3 position, vec3 normal) {
    vec3 total = vec3(0.0);
    for (uint i = 0; i < light_count; ++i) {
        vec3 offset = lights[i].position - position;
        float falloff = 1.0 - smoothstep(0.0, lights[i].radius, length(offset));
        total += lights[i].colour * falloff * shade(albedo, position, normal, normalize(offset));
    }
    return total;
}

#endif
