#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Pixels { vec4 pixels[]; };
layout(binding = 1) writeonly buffer Means { float means[]; };

shared float sums[64];

// The mean luminance of each run of 64 pixels.
void main() {
    uint id = gl_LocalInvocationIndex;
    sums[id] = dot(pixels[gl_GlobalInvocationID.x].rgb, vec3(0.2126, 0.7152, 0.0722));
    for (uint span = 32; span > 0; span /= 2) {
        barrier();
        if (id < span) sums[id] += sums[id + span];
    }
    if (id == 0) means[gl_WorkGroupID.x] = sums[0] / 64.0;
}
