; An exported function's state: making it, running on it and ending it. It follows `pool.ll`.
;
; A state is one block that starts with the kernels' slots. Each function here is compiled for the
; oldest processor of its architecture (#0), so that it can refuse one that the kernels do not suit.

%Area = type { i64, ptr, i64, i64 }  ; slot, content or null, bytes, offset (0 for a constant)
%Argument = type { i64, i64, i64 }   ; slot, bytes, whether it is written
%Move = type { i64, i64, i64 }       ; to a slot, from a slot, bytes (-1 to swap the two slots)

@states = internal global i64 0
@once = internal global i64 0
@setting = internal constant [22 x i8] c"LAZYFRAME_NUM_THREADS\00"

declare ptr @memcpy(ptr, ptr, i64)
declare ptr @getenv(ptr)
declare i64 @strtol(ptr, ptr, i32)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @__sched_cpucount(i64, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_once(ptr, ptr)

define internal i1 @is_interrupted() #0 {
  ret i1 false
}

; LAZYFRAME_NUM_THREADS, or else the cores that this process may use.
define internal i64 @pool_size(i64 %ignored) #0 {
entry:
  %set = alloca [1024 x i8], align 8
  %text = call ptr @getenv(ptr @setting)
  %is_unset = icmp eq ptr %text, null
  br i1 %is_unset, label %ask, label %parse
parse:
  %given = call i64 @strtol(ptr %text, ptr null, i32 10)
  %is_positive = icmp sgt i64 %given, 0
  br i1 %is_positive, label %obey, label %ask
obey:
  %bounded = call i64 @llvm.umin.i64(i64 %given, i64 8192)
  ret i64 %bounded
ask:
  call ptr @memset(ptr %set, i32 0, i64 1024)
  call i32 @sched_getaffinity(i32 0, i64 1024, ptr %set)
  %cores = call i32 @__sched_cpucount(i64 1024, ptr %set)
  %wide = zext i32 %cores to i64
  %some = call i64 @llvm.umax.i64(i64 %wide, i64 1)
  ret i64 %some
}

define internal void @watch_forks() #0 {
  call i32 @pthread_atfork(ptr null, ptr null, ptr @forget_workers)
  ret void
}

define internal void @forget_workers() #0 {
  store i64 0, ptr @threads
  store i64 0, ptr @busy
  store i64 0, ptr @sleepers
  store i64 0, ptr @epoch
  ret void
}

; Joins the workers and frees the pool, so that nothing is left to leak or to outlive a library.
; If the pool is busy, a newer state has it, and will come here in its turn.
define internal void @end_pool() #0 {
entry:
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %is_ours = icmp eq i64 %was_busy, 0
  br i1 %is_ours, label %look, label %done
look:
  %threads = load i64, ptr @threads
  %shares = load ptr, ptr @shares
  %has_started = icmp ne i64 %threads, 0
  br i1 %has_started, label %dismiss, label %release
dismiss:
  call i32 @pthread_mutex_lock(ptr @mutex)
  store atomic i64 -1, ptr @epoch seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @alarm)
  br label %test
test:
  %i = phi i64 [1, %dismiss], [%next, %find], [%next, %join]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, %threads
  br i1 %more, label %find, label %clear
find:
  %thread_at = getelementptr [16 x i64], ptr %shares, i64 %i, i64 1
  %thread = load i64, ptr %thread_at
  %exists = icmp ne i64 %thread, 0
  br i1 %exists, label %join, label %test
join:
  call i32 @pthread_join(i64 %thread, ptr null)
  br label %test
clear:
  %scratch = load ptr, ptr getelementptr (%Region, ptr @region, i32 0, i32 2)
  call void @free(ptr %scratch)
  call void @free(ptr %shares)
  store i64 0, ptr @threads
  store i64 0, ptr @epoch
  br label %release
release:
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  ret void
}

define ptr @${name}_create() #0 {
entry:
  %suits = call i1 @has_features()
  br i1 %suits, label %allocate, label %refuse
allocate:
  %state = call ptr @aligned_alloc(i64 128, i64 $state_bytes)
  %failed = icmp eq ptr %state, null
  br i1 %failed, label %refuse, label %clear
refuse:
  ret ptr null
clear:
  call ptr @memset(ptr %state, i32 0, i64 $state_bytes)
  br label %test
test:
  %i = phi i64 [0, %clear], [%next, %place], [%next, %fill]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, $areas
  br i1 %more, label %place, label %finish
place:
  %area_at = getelementptr %Area, ptr @areas, i64 %i
  %area = load %Area, ptr %area_at
  %number = extractvalue %Area %area, 0
  %content = extractvalue %Area %area, 1
  %bytes = extractvalue %Area %area, 2
  %offset = extractvalue %Area %area, 3
  %own = getelementptr i8, ptr %state, i64 %offset
  %is_own = icmp ne i64 %offset, 0
  %address = select i1 %is_own, ptr %own, ptr %content
  %slot = getelementptr ptr, ptr %state, i64 %number
  store ptr %address, ptr %slot
  %has_content = icmp ne ptr %content, null
  %is_copied = and i1 %is_own, %has_content
  br i1 %is_copied, label %fill, label %test
fill:
  call ptr @memcpy(ptr %own, ptr %content, i64 %bytes)
  br label %test
finish:
  ; Program k is laid out for 2^k threads. Any of them gives the same bits on any pool.
  %threads = call i64 @pool_size(i64 0)
  %others = sub i64 %threads, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %others, i1 false)
  %power = sub i64 64, %zeros
  %choice = call i64 @llvm.umin.i64(i64 %power, i64 $last_program)
  %program_at = getelementptr ptr, ptr @programs, i64 %choice
  %program = load ptr, ptr %program_at
  %program_slot = getelementptr ptr, ptr %state, i64 $program_slot
  store ptr %program, ptr %program_slot
  call i32 @pthread_once(ptr @once, ptr @watch_forks)
  atomicrmw add ptr @states, i64 1 seq_cst
  ret ptr %state
}

define void @${name}_destroy(ptr %state) #0 {
entry:
  %is_null = icmp eq ptr %state, null
  br i1 %is_null, label %done, label %release
release:
  call void @free(ptr %state)
  %count = atomicrmw sub ptr @states, i64 1 seq_cst
  %was_last = icmp eq i64 %count, 1
  br i1 %was_last, label %last, label %done
last:
  call void @end_pool()
  br label %done
done:
  ret void
}

define internal ptr @slot(ptr %state, i64 %number) #0 {
  %at = getelementptr ptr, ptr %state, i64 %number
  %address = load ptr, ptr %at
  ret ptr %address
}

; Puts the caller's arrays into their slots. None may be null, nor overlap one that is written.
define internal i1 @bind_arguments(ptr %state, ptr %given) #0 {
entry:
  %has_state = icmp ne ptr %state, null
  br i1 %has_state, label %test, label %refuse
test:
  %i = phi i64 [0, %entry], [%next, %bind], [%next, %inner]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, $arguments
  br i1 %more, label %bind, label %accept
bind:
  %argument_at = getelementptr %Argument, ptr @arguments, i64 %i
  %argument = load %Argument, ptr %argument_at
  %number = extractvalue %Argument %argument, 0
  %bytes = extractvalue %Argument %argument, 1
  %written = extractvalue %Argument %argument, 2
  %start = call ptr @slot(ptr %given, i64 %i)
  %end = getelementptr i8, ptr %start, i64 %bytes
  %slot = getelementptr ptr, ptr %state, i64 %number
  store ptr %start, ptr %slot
  %is_empty = icmp eq i64 %bytes, 0
  br i1 %is_empty, label %test, label %examine
examine:
  %is_null = icmp eq ptr %start, null
  br i1 %is_null, label %refuse, label %inner
inner:
  %j = phi i64 [0, %examine], [%next_j, %compare]
  %next_j = add i64 %j, 1
  %has_other = icmp ult i64 %j, %i
  br i1 %has_other, label %compare, label %test
compare:
  %other_at = getelementptr %Argument, ptr @arguments, i64 %j
  %other = load %Argument, ptr %other_at
  %other_bytes = extractvalue %Argument %other, 1
  %other_written = extractvalue %Argument %other, 2
  %other_start = call ptr @slot(ptr %given, i64 %j)
  %other_end = getelementptr i8, ptr %other_start, i64 %other_bytes
  %starts_before = icmp ult ptr %start, %other_end
  %ends_after = icmp ugt ptr %end, %other_start
  %overlaps = and i1 %starts_before, %ends_after
  %either_written = or i64 %written, %other_written
  %at_risk = mul i64 %either_written, %other_bytes
  %matters = icmp ne i64 %at_risk, 0
  %clashes = and i1 %overlaps, %matters
  br i1 %clashes, label %refuse, label %inner
accept:
  ret i1 true
refuse:
  ret i1 false
}

; Runs the kernels, moves each result to where it belongs, and returns the status.
define internal i32 @call(ptr %state, ptr %given) #0 {
entry:
  %status = alloca i32
  store i32 0, ptr %status
  %is_bound = call i1 @bind_arguments(ptr %state, ptr %given)
  br i1 %is_bound, label %run, label %refuse
refuse:
  ret i32 $bad_argument
run:
  %status_slot = getelementptr ptr, ptr %state, i64 $status_slot
  store ptr %status, ptr %status_slot
  %program = call ptr @slot(ptr %state, i64 $program_slot)
  %scratch = call ptr @slot(ptr %state, i64 $scratch_slot)
  call i1 @run_program(ptr %program, ptr %state, ptr %scratch)
  br label %test
test:
  %i = phi i64 [0, %run], [%next, %swap], [%next, %copy]
  %next = add i64 %i, 1
  %more = icmp ult i64 %i, $moves
  br i1 %more, label %move, label %done
move:
  %move_at = getelementptr %Move, ptr @moves, i64 %i
  %fields = load %Move, ptr %move_at
  %to = extractvalue %Move %fields, 0
  %from = extractvalue %Move %fields, 1
  %bytes = extractvalue %Move %fields, 2
  %target_at = getelementptr ptr, ptr %state, i64 %to
  %source_at = getelementptr ptr, ptr %state, i64 %from
  %target = load ptr, ptr %target_at
  %source = load ptr, ptr %source_at
  %is_swap = icmp eq i64 %bytes, -1
  br i1 %is_swap, label %swap, label %copy
swap:
  store ptr %source, ptr %target_at
  store ptr %target, ptr %source_at
  br label %test
copy:
  call ptr @memcpy(ptr %target, ptr %source, i64 %bytes)
  br label %test
done:
  %code = load i32, ptr %status
  ret i32 %code
}

; The messages start with that of the lowest code, and end with one for all unknown codes.
define ptr @${name}_message(i32 %code) #0 {
  %number = sub i32 %code, $lowest_code
  %known = call i32 @llvm.umin.i32(i32 %number, i32 $last_message)
  %at = getelementptr ptr, ptr @messages, i32 %known
  %message = load ptr, ptr %at
  ret ptr %message
}
