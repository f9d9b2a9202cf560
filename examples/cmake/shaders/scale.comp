#version 450
#include "bias.glsl"
#include "factor.glsl"

layout(local_size_x = 4) in;
layout(binding = 0) buffer Values { uint values[]; };

void main() {
    uint index = gl_GlobalInvocationID.x;
    values[index] = values[index] * FACTOR + BIAS * BIASED;
}
