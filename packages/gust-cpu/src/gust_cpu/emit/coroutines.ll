; Runs a workgroup whose gangs are coroutines that suspend at each barrier. Gives false after a failure.
; Control flow at a barrier is uniform, so all gangs finish in the same round.
define internal i1 @workgroup($context, i32 %x, i32 %y, i32 %z) $attributes {
entry:
  %handles = alloca [$gangs x ptr]
  %frames = getelementptr i8, ptr %shared, i64 $scratch
  br label %start

start:
  %n = phi i32 [0, %entry], [%following, %started]
  %own = getelementptr [$private x i8], ptr %private, i32 %n
  %handle = call ptr @gang(ptr %buffers, ptr %block, ptr %record, ptr %report, i64 %sharing, ptr %shared,
                           ptr %own, ptr %fuel, i32 %x, i32 %y, i32 %z, i32 %n, ptr %frames)
  %slot = getelementptr ptr, ptr %handles, i32 %n
  store ptr %handle, ptr %slot
  %site = load i32, ptr %record
  %fine = icmp eq i32 %site, 0
  br i1 %fine, label %started, label %failed

started:
  %following = add i32 %n, 1
  %more = icmp ult i32 %following, $gangs
  br i1 %more, label %start, label %turn

turn:
  %k = phi i32 [0, %started], [%k.next, %resume]
  %k.slot = getelementptr ptr, ptr %handles, i32 %k
  %k.handle = load ptr, ptr %k.slot
  %finished = call i1 @llvm.coro.done(ptr %k.handle)
  br i1 %finished, label %done, label %resume

resume:
  call void @llvm.coro.resume(ptr %k.handle)
  %k.after = add i32 %k, 1
  %wraps = icmp eq i32 %k.after, $gangs
  %k.next = select i1 %wraps, i32 0, i32 %k.after
  %k.site = load i32, ptr %record
  %k.fine = icmp eq i32 %k.site, 0
  br i1 %k.fine, label %turn, label %failed

done:
  ret i1 true

failed:
  ret i1 false
}

; The gang reads its arguments before it looks at %frames, so it needs real ones.
define i64 @frame_bytes(ptr %buffers, ptr %block) $attributes {
  %answer = call ptr @gang(ptr %buffers, ptr %block, ptr null, ptr null, i64 0, ptr null,
                           ptr null, ptr null, i32 0, i32 0, i32 0, i32 0, ptr null)
  %size = ptrtoint ptr %answer to i64
  ret i64 %size
}

declare ptr @llvm.coro.begin(token, ptr)
declare void @llvm.coro.end(ptr, i1, token)
declare i1 @llvm.coro.done(ptr)
declare void @llvm.coro.resume(ptr)
