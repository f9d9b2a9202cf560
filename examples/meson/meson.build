project('scale', 'c', meson_version: '>=0.64')

# A generated header that the shaders include.
factor = import('fs').copyfile('factor.in', 'factor.glsl')

subdir('shaders')

executable('scale', 'main.c', shaders[2], include_directories: 'shaders')
