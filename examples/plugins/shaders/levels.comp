#version 450
layout(local_size_x = 16) in;
layout(binding = 0) buffer Levels { vec2 levels[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec2 sum = vec2(0.0);
    for (uint n = 0; n < i; ++n)
        sum += levels[i] / sqrt(vec2(n + 1));
    levels[i] = log2(sum);
}
