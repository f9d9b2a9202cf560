#version 450
// trig-range-reduction: the angle grows for as long as the game runs.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Heights { float heights[]; };
layout(push_constant) uniform Push { float seconds; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    heights[i] = sin(3.0 * seconds + 0.1 * i);
}
