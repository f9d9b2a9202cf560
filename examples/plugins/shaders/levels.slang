[[vk::binding(0)]] RWStructuredBuffer<float2> levels;

[shader("compute")]
[numthreads(16, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint i = id.x;
    float2 sum = 0.0;
    for (uint n = 0; n < i; ++n)
        sum += levels[i] / sqrt(float2(n + 1));
    levels[i] = log2(sum);
}
