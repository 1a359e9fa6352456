; Runs a grid on x86-64, a workgroup at a time. host.py adds @sim.thread, which calls the kernel.
;
; Where threads meet, each has a stack of its own. A subgroup runs alone until its next barrier, so a missing
; barrier shows as a wrong result.

declare void @sim.thread()

@sim.parameters = global ptr null
@sim.block = internal global [3 x i32] zeroinitializer
@sim.group = internal global [4 x i32] zeroinitializer
@sim.number = internal global i32 0
@sim.lanes = internal global i32 0
; Why the thread gave way: 1 for a subgroup operation, 2 for a barrier, and 3 at its end.
@sim.reason = internal global i32 0
@sim.scheduler = internal global ptr null
@sim.stacks = internal global [1024 x ptr] zeroinitializer
; The words that a subgroup exchanges, in two sets that take turns.
@sim.words = internal global [2 x [64 x i32]] zeroinitializer
@sim.turn = internal global i32 0

define internal void @sim.switch(ptr %save, ptr %load) naked noinline {
  call void asm sideeffect "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov (%rsi), %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rax; jmp *%rax", ""()
  unreachable
}

define internal void @sim.give_way(i32 %reason) {
  store i32 %reason, ptr @sim.reason
  %number = load i32, ptr @sim.number
  %own = getelementptr ptr, ptr @sim.stacks, i32 %number
  call void @sim.switch(ptr %own, ptr @sim.scheduler)
  ret void
}

define internal void @sim.start() {
  call void @sim.thread()
  call void @sim.give_way(i32 3)
  unreachable
}

define void @sim.barrier() {
  call void @sim.give_way(i32 2)
  ret void
}

define i32 @sim.lane() {
  %number = load i32, ptr @sim.number
  %lanes = load i32, ptr @sim.lanes
  %lane = urem i32 %number, %lanes
  ret i32 %lane
}

; Gives the words of all the lanes.
define ptr @sim.exchange(i32 %word) {
  %lane = call i32 @sim.lane()
  %turn = load i32, ptr @sim.turn
  %words = getelementptr [64 x i32], ptr @sim.words, i32 %turn
  %own = getelementptr i32, ptr %words, i32 %lane
  store i32 %word, ptr %own
  call void @sim.give_way(i32 1)
  ret ptr %words
}

define i32 @sim.shuffle(i32 %word, i32 %source) {
  %words = call ptr @sim.exchange(i32 %word)
  %lanes = load i32, ptr @sim.lanes
  %lane = urem i32 %source, %lanes
  %theirs = getelementptr i32, ptr %words, i32 %lane
  %result = load i32, ptr %theirs
  ret i32 %result
}

define i32 @sim.group.place(i32 %axis) {
  %at = getelementptr i32, ptr @sim.group, i32 %axis
  %place = load i32, ptr %at
  ret i32 %place
}

define i32 @sim.local.place(i32 %axis) {
  %number = load i32, ptr @sim.number
  %places = call <3 x i32> @sim.unfold(i32 %number, ptr @sim.block)
  %place = extractelement <3 x i32> %places, i32 %axis
  ret i32 %place
}

define internal <3 x i32> @sim.unfold(i32 %number, ptr %sizes) {
  %width = load i32, ptr %sizes
  %second = getelementptr i32, ptr %sizes, i32 1
  %height = load i32, ptr %second
  %x = urem i32 %number, %width
  %row = udiv i32 %number, %width
  %y = urem i32 %row, %height
  %z = udiv i32 %row, %height
  %a = insertelement <3 x i32> poison, i32 %x, i32 0
  %b = insertelement <3 x i32> %a, i32 %y, i32 1
  %c = insertelement <3 x i32> %b, i32 %z, i32 2
  ret <3 x i32> %c
}

; Runs the threads from %first, below %end, until all wait at a barrier or have ended. It gives the reason, or 0
; if they part ways.
define internal i32 @sim.subgroup(i32 %first, i32 %end) {
entry:
  br label %round
round:
  br label %lane
lane:
  %number = phi i32 [%first, %round], [%next, %lane]
  %seen = phi i32 [0, %round], [%all, %lane]
  store i32 %number, ptr @sim.number
  %stack = getelementptr ptr, ptr @sim.stacks, i32 %number
  call void @sim.switch(ptr @sim.scheduler, ptr %stack)
  %reason = load i32, ptr @sim.reason
  %bit = shl i32 1, %reason
  %all = or i32 %seen, %bit
  %next = add i32 %number, 1
  %more = icmp ult i32 %next, %end
  br i1 %more, label %lane, label %met
met:
  %turn = load i32, ptr @sim.turn
  %other = xor i32 %turn, 1
  store i32 %other, ptr @sim.turn
  %exchanged = icmp eq i32 %all, 2
  br i1 %exchanged, label %round, label %done
done:
  %agree = icmp eq i32 %all, %bit
  %result = select i1 %agree, i32 %reason, i32 0
  ret i32 %result
}

; Whether the threads kept together.
define internal i1 @sim.together(i32 %threads, ptr %memory, i64 %stack_bytes) {
entry:
  %lanes = load i32, ptr @sim.lanes
  br label %prepare
prepare:
  %number = phi i32 [0, %entry], [%following, %prepare]
  %following = add i32 %number, 1
  %count = zext i32 %following to i64
  %offset = mul i64 %count, %stack_bytes
  %top = getelementptr i8, ptr %memory, i64 %offset
  %return = getelementptr i8, ptr %top, i64 -16
  store ptr @sim.start, ptr %return
  %registers = getelementptr i8, ptr %return, i64 -48
  %stack = getelementptr ptr, ptr @sim.stacks, i32 %number
  store ptr %registers, ptr %stack
  %unprepared = icmp ult i32 %following, %threads
  br i1 %unprepared, label %prepare, label %phase
phase:
  br label %subgroup
subgroup:
  %first = phi i32 [0, %phase], [%end, %subgroup]
  %seen = phi i32 [0, %phase], [%all, %subgroup]
  %full = add i32 %first, %lanes
  %end = call i32 @llvm.umin.i32(i32 %full, i32 %threads)
  %reason = call i32 @sim.subgroup(i32 %first, i32 %end)
  %bit = shl i32 1, %reason
  %all = or i32 %seen, %bit
  %more = icmp ult i32 %end, %threads
  br i1 %more, label %subgroup, label %met
met:
  %waiting = icmp eq i32 %all, 4
  br i1 %waiting, label %phase, label %done
done:
  %ended = icmp eq i32 %all, 8
  ret i1 %ended
}

define internal void @sim.in_turn(i32 %threads) {
entry:
  br label %thread
thread:
  %number = phi i32 [0, %entry], [%next, %thread]
  store i32 %number, ptr @sim.number
  call void @sim.thread()
  %next = add i32 %number, 1
  %more = icmp ult i32 %next, %threads
  br i1 %more, label %thread, label %done
done:
  ret void
}

; %sizes holds the grid, the block, the number of each, and the lanes. It gives 1 if threads part ways.
define i64 @sim.launch(ptr %sizes, ptr %parameters, ptr %memory, i64 %stack_bytes) {
entry:
  store ptr %parameters, ptr @sim.parameters
  %given = load { [3 x i32], [3 x i32], i32, i32, i32 }, ptr %sizes
  %block = extractvalue { [3 x i32], [3 x i32], i32, i32, i32 } %given, 1
  %groups = extractvalue { [3 x i32], [3 x i32], i32, i32, i32 } %given, 2
  %threads = extractvalue { [3 x i32], [3 x i32], i32, i32, i32 } %given, 3
  %lanes = extractvalue { [3 x i32], [3 x i32], i32, i32, i32 } %given, 4
  store [3 x i32] %block, ptr @sim.block
  store i32 %lanes, ptr @sim.lanes
  %meet = icmp ne ptr %memory, null
  br label %group
group:
  %number = phi i32 [0, %entry], [%next, %ended]
  %place = call <3 x i32> @sim.unfold(i32 %number, ptr %sizes)
  store <3 x i32> %place, ptr @sim.group, align 4
  br i1 %meet, label %together, label %in_turn
together:
  %kept = call i1 @sim.together(i32 %threads, ptr %memory, i64 %stack_bytes)
  br i1 %kept, label %ended, label %parted
in_turn:
  call void @sim.in_turn(i32 %threads)
  br label %ended
ended:
  %next = add i32 %number, 1
  %more = icmp ult i32 %next, %groups
  br i1 %more, label %group, label %done
parted:
  ret i64 1
done:
  ret i64 0
}
