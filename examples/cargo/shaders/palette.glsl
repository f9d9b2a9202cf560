const vec3 TINT = vec3(1.0, 0.8, 0.6);
