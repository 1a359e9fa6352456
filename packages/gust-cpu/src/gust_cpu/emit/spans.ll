; How many of the next %count gangs pass their tests. It tries one, then all, and then searches upwards.
define internal i32 @span($context, i32 %x, i32 %y, i32 %z, i32 %count) noinline $attributes {
entry:
  %is.short = icmp ult i32 %count, $longest
  %most = select i1 %is.short, i32 %count, i32 $longest
  br label %try

try:
  %low = phi i32 [0, %entry], [%low.next, %try]
  %high = phi i32 [%most, %entry], [%high.next, %try]
  %guess = phi i32 [1, %entry], [%guess.next, %try]
  %n = mul nuw nsw i32 %guess, $width
  %passed = call i1 @tests($context, i32 %x, i32 %y, i32 %z, i32 %n)
  %fewer = sub i32 %guess, 1
  %low.next = select i1 %passed, i32 %guess, i32 %low
  %high.next = select i1 %passed, i32 %high, i32 %fewer
  %open = sub i32 %high.next, %low.next
  %half = lshr i32 %open, 1
  %middle = sub i32 %high.next, %half
  %fourfold = shl i32 %low.next, 2
  %is.near = icmp ult i32 %fourfold, %middle
  %search = select i1 %is.near, i32 %fourfold, i32 %middle
  %was.first = icmp eq i32 %low, 0
  %guess.next = select i1 %was.first, i32 %most, i32 %search
  %found = icmp eq i32 %open, 0
  br i1 %found, label %done, label %try, !llvm.loop !0

done:
  ret i32 %low.next
}
