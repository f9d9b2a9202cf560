// The same work as the other two shaders.

__attribute__((reqd_work_group_size(16, 1, 1)))
kernel void sum_up(global float2 *levels) {
    uint i = get_global_id(0);
    float2 sum = 0.0f;

    for (uint n = 0; n < i; ++n)
        sum += levels[i] / sqrt((float2)(n + 1));
    levels[i] = log2(sum);
}
