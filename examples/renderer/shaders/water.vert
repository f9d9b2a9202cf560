#version 450
#include "frame.glsl"

layout(location = 0) in vec2 grid;
layout(location = 0) out vec3 world_position;
layout(location = 1) out vec3 world_normal;
layout(location = 2) out vec2 surface_uv;

void main() {
    const vec2 heading = vec2(0.8, 0.6);
    float phase = dot(grid, heading) + 1.5 * frame.time;
    vec2 slope = 0.2 * cos(phase) * heading;
    world_position = vec3(grid.x, 0.2 * sin(phase), grid.y);
    world_normal = vec3(-slope.x, 1.0, -slope.y);
    surface_uv = grid;
    gl_Position = frame.view_projection * vec4(world_position, 1.0);
}
