; The threads' side of the pool. It never needs the GIL. pool.py defines the structures. For each it fills
; in lines that point %<structure>.<field> at the fields.
;
; A seat's state is idle (0), asleep (1), offered (2), working (3) or closed (4). It alone orders memory:
; - The caller offers with a release, and the helper takes with an acquire. So the helper sees the job, and all
;   that the caller wrote before, chunks that it ran alone included.
; - The helper leaves with a release, and the caller gathers with an acquire. So the caller sees the results,
;   and may free the job. Dozing is a read-modify-write, so reading "asleep" acquires that release too.
; - Taking and withdrawing exchange the same word, so just one succeeds. So do dozing and offering: either the
;   helper sees the offer, or the caller sees it asleep and releases the alarm, a lock that stays released
;   until the helper comes to wait on it.
; The rest is monotonic. Two additions to a cursor never give the same chunk. Cursors only rise and `stop` only
; falls, so a stale value of either makes a thread try more work, and never less.
$types

declare i64 @llvm.umin.i64(i64, i64)

; Runs up to %limit chunks, from this thread's own part and then from the others. Gives a `Progress`.
; A claimed chunk belongs to this thread alone, which must run all of it that lies below `stop`.
define i64 @work(ptr %job, i64 %thread, i64 %limit) nounwind {
entry:
  $job_fields
  %parts = load i64, ptr %job.parts
  %part.size = load i64, ptr %job.part_size
  %run = load ptr, ptr %job.run
  %block = load ptr, ptr %job.block
  %report = load ptr, ptr %job.report
  %sharing = load i64, ptr %job.sharing
  %all.buffers = load ptr, ptr %job.buffers
  %buffers.at = getelementptr ptr, ptr %all.buffers, i64 %thread
  %buffers = load ptr, ptr %buffers.at
  %records = load ptr, ptr %job.records
  %record.bytes = load i64, ptr %job.record_bytes
  %record.offset = mul i64 %thread, %record.bytes
  %record = getelementptr i8, ptr %records, i64 %record.offset
  %all.scratch = load ptr, ptr %job.scratch
  %scratch.bytes = load i64, ptr %job.scratch_bytes
  %scratch.offset = mul i64 %thread, %scratch.bytes
  %scratch = getelementptr i8, ptr %all.scratch, i64 %scratch.offset
  %cursors = load ptr, ptr %job.cursors
  %cursor = getelementptr %Cursor, ptr %cursors, i64 %thread
  $cursor_fields
  %held.begin = load i64, ptr %cursor.held_begin
  %held.end = load i64, ptr %cursor.held_end
  %holds = icmp ult i64 %held.begin, %held.end
  br i1 %holds, label %resume, label %look

resume:
  store i64 0, ptr %cursor.held_end
  br label %trim

look:
  %part = phi i64 [%thread, %entry], [%part.now, %ran], [%part.next, %move]
  %unseen = phi i64 [%parts, %entry], [%unseen.now, %ran], [%unseen.next, %move]
  %left = phi i64 [%limit, %entry], [%left.next, %ran], [%left, %move]
  %claimed = getelementptr %Cursor, ptr %cursors, i64 %part, i32 $cursor_claimed
  %taken = load atomic i64, ptr %claimed monotonic, align 8
  %origin = mul i64 %part, %part.size
  %position = add i64 %origin, %taken
  %part.end = add i64 %origin, %part.size
  %known.stop = load atomic i64, ptr %job.stop monotonic, align 8
  %bound = call i64 @llvm.umin.i64(i64 %part.end, i64 %known.stop)
  %has.more = icmp ult i64 %position, %bound
  br i1 %has.more, label %claim, label %move

claim:
  %chunk = load atomic i64, ptr %job.chunk monotonic, align 8
  %offset = atomicrmw add ptr %claimed, i64 %chunk monotonic
  %first = add i64 %origin, %offset
  %reach = add i64 %first, %chunk
  %within = call i64 @llvm.umin.i64(i64 %reach, i64 %part.end)
  br label %trim

trim:
  %begin = phi i64 [%first, %claim], [%held.begin, %resume]
  %last = phi i64 [%within, %claim], [%held.end, %resume]
  %part.now = phi i64 [%part, %claim], [%thread, %resume]
  %unseen.now = phi i64 [%unseen, %claim], [%parts, %resume]
  %left.now = phi i64 [%left, %claim], [%limit, %resume]
  %stop = load atomic i64, ptr %job.stop monotonic, align 8
  %end = call i64 @llvm.umin.i64(i64 %last, i64 %stop)
  %some = icmp ult i64 %begin, %end
  br i1 %some, label %chunk.run, label %ran

move:
  %after = add i64 %part, 1
  %part.next = urem i64 %after, %parts
  %unseen.next = sub i64 %unseen, 1
  %finished = icmp eq i64 %unseen.next, 0
  br i1 %finished, label %done, label %look

chunk.run:
  %undone = call i64 %run(ptr %buffers, ptr %block, ptr %record, ptr %report, i64 %sharing, ptr %scratch,
                          i64 %begin, i64 %end)
  switch i64 %undone, label %paused [i64 0, label %ran  i64 -1, label %failed]

ran:
  %left.next = sub i64 %left.now, 1
  %again = icmp ne i64 %left.next, 0
  br i1 %again, label %look, label %more

more:
  ret i64 1

paused:
  %reached = sub i64 %end, %undone
  store i64 %reached, ptr %cursor.held_begin
  store i64 %end, ptr %cursor.held_end
  ret i64 2

; Thread 0 takes the parts in order, so every earlier chunk is still run, and an earlier failure is found.
failed:
  atomicrmw umin ptr %job.stop, i64 %begin monotonic
  br label %done

done:
  ret i64 0
}

; A helper thread's life. It polls for a while after each job, since waking a thread takes about 45 µs.
define i64 @serve(ptr %seat, i64 %thread, ptr %acquire) nounwind {
entry:
  $seat_fields
  br label %poll

poll:
  %polls = phi i32 [0, %entry], [0, %leave], [0, %take], [0, %sleep], [0, %doze], [%polls.next, %idle]
  %state = load atomic i64, ptr %seat.state acquire, align 8
  switch i64 %state, label %idle [i64 2, label %take  i64 4, label %closed]

take:
  %take.result = cmpxchg ptr %seat.state, i64 2, i64 3 acq_rel acquire
  %taken = extractvalue { i64, i1 } %take.result, 1
  br i1 %taken, label %work, label %poll

work:
  %job = load ptr, ptr %seat.job
  %progress = call i64 @work(ptr %job, i64 %thread, i64 -1)
  %finished = icmp eq i64 %progress, 0
  br i1 %finished, label %leave, label %work

leave:
  store atomic i64 0, ptr %seat.state release, align 8
  br label %poll

idle:
  call void asm sideeffect "$pause", ""()
  %polls.next = add i32 %polls, 1
  %patient = icmp ult i32 %polls, $polls
  br i1 %patient, label %poll, label %doze

doze:
  %doze.result = cmpxchg ptr %seat.state, i64 0, i64 1 acq_rel acquire
  %dozing = extractvalue { i64, i1 } %doze.result, 1
  br i1 %dozing, label %sleep, label %poll

sleep:
  %alarm = load ptr, ptr %seat.alarm
  call i32 %acquire(ptr %alarm, i32 1)
  br label %poll

closed:
  ret i64 0
}

; Gives %count seats, none of them working, a job and a state, and wakes the threads that sleep.
define i64 @offer(ptr %seats, i64 %count, ptr %job, i64 %state, ptr %release) nounwind {
entry:
  br label %next

next:
  %k = phi i64 [0, %entry], [%following, %post], [%following, %wake]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %post, label %done

post:
  %following = add i64 %k, 1
  %seat = getelementptr %Seat, ptr %seats, i64 %k
  $seat_fields
  store ptr %job, ptr %seat.job
  %before = atomicrmw xchg ptr %seat.state, i64 %state acq_rel
  %asleep = icmp eq i64 %before, 1
  br i1 %asleep, label %wake, label %next

wake:
  %alarm = load ptr, ptr %seat.alarm
  call void %release(ptr %alarm)
  br label %next

done:
  ret i64 0
}

; Withdraws the offers that were not taken, and polls for a while. Gives 1 if a thread is still working.
define i64 @gather(ptr %seats, i64 %count) nounwind {
entry:
  br label %next

next:
  %k = phi i64 [0, %entry], [%following, %poll]
  %more = icmp ult i64 %k, %count
  br i1 %more, label %withdraw, label %done

withdraw:
  %following = add i64 %k, 1
  %seat = getelementptr %Seat, ptr %seats, i64 %k
  $seat_fields
  cmpxchg ptr %seat.state, i64 2, i64 0 acq_rel acquire
  br label %poll

poll:
  %polls = phi i32 [0, %withdraw], [%polls.next, %wait]
  %state = load atomic i64, ptr %seat.state acquire, align 8
  %working = icmp eq i64 %state, 3
  br i1 %working, label %wait, label %next

wait:
  call void asm sideeffect "$pause", ""()
  %polls.next = add i32 %polls, 1
  %patient = icmp ult i32 %polls, $polls
  br i1 %patient, label %poll, label %busy

busy:
  ret i64 1

done:
  ret i64 0
}
