#version 450
// gate-similar-samples: where nothing moves, all eight taps are the same.
layout(binding = 0) uniform sampler2D scene;
layout(binding = 1) uniform sampler2D motions;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;

void main() {
    vec2 motion = texture(motions, uv).xy;
    vec4 sum = texture(scene, uv);
    for (int tap = 1; tap < 8; ++tap)
        sum += texture(scene, uv + motion * (tap / 7.0));
    color = sum / 8.0;
}
