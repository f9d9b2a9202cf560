#version 460
#extension GL_EXT_ray_tracing : require

layout(location = 0) rayPayloadInEXT float reached;

void main() {
    reached = 1.0;
}
