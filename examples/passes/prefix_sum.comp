#version 450
// divergent-barrier: the work-items past the end return, and miss the barriers.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Push { uint count; };
shared uint sums[64];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    if (i >= count)
        return;
    uint sum = values[i];
    for (uint stride = 1; stride < 64; stride *= 2) {
        sums[lane] = sum;
        barrier();
        if (lane >= stride)
            sum += sums[lane - stride];
        barrier();
    }
    values[i] = sum;
}
