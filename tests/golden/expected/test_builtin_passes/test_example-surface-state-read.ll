; blend.ll:0: remark: reads the surface's type and format from its state
define <4 x float> @behind(i32 %sample) {
b0:
  %color = call <4 x float> @llvm.genx.GenISA.RenderTargetReadSampleFreq(i32 0, i32 %sample)
  ret <4 x float> %color
}

define <2 x i32> @describe(ptr addrspace(131072) %texture) {
b1:
  %v2 = ptrtoint ptr addrspace(131072) %texture to i64
  %v3 = inttoptr i64 %v2 to ptr addrspace(2)
  %v4 = load i32, ptr addrspace(2) %v3
  %v5 = lshr i32 %v4, 29
  %v6 = lshr i32 %v4, 18
  %v7 = and i32 %v6, 511
  %v8 = insertelement <2 x i32> undef, i32 %v5, i32 0
  %v9 = insertelement <2 x i32> %v8, i32 %v7, i32 1
  ret <2 x i32> %v9
}
