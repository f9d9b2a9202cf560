; blend.ll:0: remark: set alpha to 1.0 for samples that are not covered
define <4 x float> @behind(i32 %sample) {
b0:
  %color = call <4 x float> @llvm.genx.GenISA.RenderTargetReadSampleFreq(i32 0, i32 %sample)
  %v2 = call i32 @llvm.genx.GenISA.DCL.SystemValue.i32(i32 8)
  %v3 = lshr i32 %v2, %sample
  %v4 = and i32 %v3, 1
  %v5 = icmp ne i32 %v4, 0
  %v6 = extractelement <4 x float> %color, i32 3
  %v7 = select i1 %v5, float %v6, float 1.0
  %v8 = insertelement <4 x float> %color, float %v7, i32 3
  ret <4 x float> %v8
}

define <2 x i32> @describe(ptr addrspace(131072) %texture) {
b1:
  %both = call <2 x i32> @llvm.genx.GenISA.readsurfacetypeandformat.p131072(ptr addrspace(131072) %texture)
  ret <2 x i32> %both
}
