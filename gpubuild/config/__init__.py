"""`gpubuild.toml`, the files of the GPU generations, and environment variables."""
