; resolve.ll:0: remark: discards the pixel if it is still cleared
define <4 x float> @resolve(i32 %x, i32 %y, ptr addrspace(2) %texture) {
b0:
  %words = call <2 x i32> @llvm.genx.GenISA.ldmcsptr.v2i32.i32.p2(i32 %x, i32 %y, i32 0, i32 0, ptr addrspace(2) %texture, i32 1, i32 0, i32 0)
  %low = extractelement <2 x i32> %words, i32 0
  %high = extractelement <2 x i32> %words, i32 1
  %v1 = icmp eq i32 %low, 255
  call void @llvm.genx.GenISA.discard(i1 %v1)
  %color = call <4 x float> @llvm.genx.GenISA.ldmsptr.v4f32.p2(i32 0, i32 %low, i32 %high, i32 %x, i32 %y, i32 0, i32 0, ptr addrspace(2) %texture, i32 1, i32 0, i32 0)
  ret <4 x float> %color
}
