; render-target-read: reads one sample of the render target.
define <4 x float> @behind(i32 %sample) {
  %color = call <4 x float> @llvm.genx.GenISA.RenderTargetReadSampleFreq(i32 0, i32 %sample)
  ret <4 x float> %color
}

; surface-state-read: a texture's type and format.
define <2 x i32> @describe(ptr addrspace(131072) %texture) {
  %both = call <2 x i32> @llvm.genx.GenISA.readsurfacetypeandformat.p131072(
      ptr addrspace(131072) %texture)
  ret <2 x i32> %both
}

declare <4 x float> @llvm.genx.GenISA.RenderTargetReadSampleFreq(i32, i32)
declare <2 x i32> @llvm.genx.GenISA.readsurfacetypeandformat.p131072(ptr addrspace(131072))
