# The outputs go to the corresponding build directory. The stamp must be the first output.
shaders = custom_target(
  'shaders',
  input: 'gpubuild.toml',
  output: ['shaders.stamp', 'shaders.pack', 'gpubuild_pack.h'],
  depfile: 'shaders.d',
  depends: factor,
  command: [
    find_program('gpubuild'), 'build', '--config', '@INPUT@', '--out', '@OUTDIR@',
    '--profile', get_option('buildtype') + '?',
    '--var', 'generated=' + meson.project_build_root(),
    '--stamp', '@OUTPUT0@', '--depfile', '@DEPFILE@',
  ],
  build_by_default: true,
)
