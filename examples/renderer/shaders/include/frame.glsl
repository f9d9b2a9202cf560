#ifndef FRAME_GLSL
#define FRAME_GLSL

layout(set = 0, binding = 0) uniform Frame {
    mat4 view_projection;
    mat4 sun_projection;
    vec3 eye;
    float time;
    vec3 to_sun;
} frame;

#endif
