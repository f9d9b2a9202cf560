"""Runs GLSL ES on Mesa's software OpenGL, through EGL and without a display."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint, c_void_p

import numpy as np

_PLATFORM_SURFACELESS, _CONTEXT_MAJOR_VERSION, _NONE = 0x31DD, 0x3098, 0x3038
_STAGES = {"vertex": 0x8B31, "fragment": 0x8B30, "compute": 0x91B9}
_LINK_STATUS, _STORAGE_BUFFER, _STATIC_DRAW, _MAP_READ, _ALL_BARRIERS = (
    0x8B82,
    0x90D2,
    0x88E4,
    1,
    -1,
)
_TEXTURE_2D, _TEXTURE0, _RGBA32F, _RGBA, _FLOAT, _NEAREST = (
    0xDE1,
    0x84C0,
    0x8814,
    0x1908,
    0x1406,
    0x2600,
)
_FILTERS, _FRAMEBUFFER, _COLOR_ATTACHMENT0, _TRIANGLES = (0x2800, 0x2801), 0x8D40, 0x8CE0, 4


class OpenGlEs:
    def __init__(self):
        os.environ["LIBGL_ALWAYS_SOFTWARE"] = "1"
        egl, self._gl = ctypes.CDLL("libEGL.so.1"), ctypes.CDLL("libGLESv2.so.2")
        egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = c_void_p
        self._gl.glMapBufferRange.restype = c_void_p
        display = c_void_p(egl.eglGetPlatformDisplay(_PLATFORM_SURFACELESS, None, None))
        assert egl.eglInitialize(display, None, None)
        attributes = (c_int * 3)(_CONTEXT_MAJOR_VERSION, 3, _NONE)
        context = c_void_p(egl.eglCreateContext(display, None, None, attributes))
        assert egl.eglMakeCurrent(display, None, None, context)

    def _use_program(self, **sources):
        gl, log, status = self._gl, ctypes.create_string_buffer(4096), c_int()
        program = gl.glCreateProgram()
        for stage, source in sources.items():
            shader = gl.glCreateShader(_STAGES[stage])
            gl.glShaderSource(shader, 1, byref(c_char_p(source)), None)
            gl.glCompileShader(shader)
            gl.glAttachShader(program, shader)
        gl.glLinkProgram(program)
        gl.glGetProgramiv(program, _LINK_STATUS, byref(status))
        gl.glGetProgramInfoLog(program, len(log), None, log)
        assert status.value, log.value
        gl.glUseProgram(program)

    def _create_object(self, generate):
        name = c_uint()
        generate(1, byref(name))
        return name

    def compute(self, source, arrays, groups=1):
        """Bind `arrays` by storage-buffer index, dispatch, and return their new contents."""
        gl, buffers, results = self._gl, {}, {}
        self._use_program(compute=source)
        for index, array in arrays.items():
            buffers[index] = self._create_object(gl.glGenBuffers)
            gl.glBindBufferBase(_STORAGE_BUFFER, index, buffers[index])
            gl.glBufferData(_STORAGE_BUFFER, c_ssize_t(array.nbytes), array.tobytes(), _STATIC_DRAW)
        gl.glDispatchCompute(groups, 1, 1)
        gl.glMemoryBarrier(_ALL_BARRIERS)
        for index, array in arrays.items():
            gl.glBindBuffer(_STORAGE_BUFFER, buffers[index])
            address = gl.glMapBufferRange(
                _STORAGE_BUFFER, c_ssize_t(0), c_ssize_t(array.nbytes), _MAP_READ
            )
            results[index] = np.frombuffer(ctypes.string_at(address, array.nbytes), array.dtype)
        assert not gl.glGetError()
        return results

    def draw(self, vertex, fragment, texture, unit):
        """Draw three vertices with an RGBA float `texture` at `unit`, to an image of its size."""
        gl, (height, width, _) = self._gl, texture.shape
        self._use_program(vertex=vertex, fragment=fragment)
        gl.glActiveTexture(_TEXTURE0 + unit)
        target, source = (self._create_object(gl.glGenTextures) for _ in range(2))
        for name in target, source:
            gl.glBindTexture(_TEXTURE_2D, name)
            gl.glTexImage2D(
                _TEXTURE_2D, 0, _RGBA32F, width, height, 0, _RGBA, _FLOAT, texture.tobytes()
            )
            for parameter in _FILTERS:
                gl.glTexParameteri(_TEXTURE_2D, parameter, _NEAREST)
        gl.glBindFramebuffer(_FRAMEBUFFER, self._create_object(gl.glGenFramebuffers))
        gl.glFramebufferTexture2D(_FRAMEBUFFER, _COLOR_ATTACHMENT0, _TEXTURE_2D, target, 0)
        gl.glViewport(0, 0, width, height)
        gl.glDrawArrays(_TRIANGLES, 0, 3)
        pixels = np.zeros_like(texture)
        gl.glReadPixels(0, 0, width, height, _RGBA, _FLOAT, c_void_p(pixels.ctypes.data))
        assert not gl.glGetError()
        return pixels
