#version 460
#ifdef RAY_QUERY
#extension GL_EXT_ray_query : require
layout(local_size_x = 8, local_size_y = 8) in;
#define PIXEL ivec2(gl_GlobalInvocationID)
#else
#extension GL_EXT_ray_tracing : require
layout(location = 0) rayPayloadEXT float reached;
#define PIXEL ivec2(gl_LaunchIDEXT)
#endif
#include "frame.glsl"

layout(set = 1, binding = 0) uniform accelerationStructureEXT scene;
layout(set = 1, binding = 1, rgba32f) readonly uniform image2D positions;
layout(set = 1, binding = 2, r32f) writeonly uniform image2D visibility;

void main() {
    vec3 origin = imageLoad(positions, PIXEL).xyz;
    uint flags = gl_RayFlagsOpaqueEXT | gl_RayFlagsTerminateOnFirstHitEXT;
#ifdef RAY_QUERY
    rayQueryEXT query;
    rayQueryInitializeEXT(query, scene, flags, 0xff, origin, 0.01, frame.to_sun, 1e4);
    rayQueryProceedEXT(query);
    uint hit = rayQueryGetIntersectionTypeEXT(query, true);
    float reached = float(hit == gl_RayQueryCommittedIntersectionNoneEXT);
#else
    reached = 0.0;
    flags |= gl_RayFlagsSkipClosestHitShaderEXT;
    traceRayEXT(scene, flags, 0xff, 0, 0, 0, origin, 0.01, frame.to_sun, 1e4, 0);
#endif
    imageStore(visibility, PIXEL, vec4(reached));
}
