; A Python builtin that makes a program's arrays and runs it. `self` is an array that holds a %Call.

%Call = type {
  ptr, i64,       ; 0: the program; 1: the number of inputs
  ptr, i64,       ; 2, 3: the makers, of which the last makes the workspace if that is not on the stack
  ptr, i64, i64,  ; 4, 5: the constants' addresses; 6: their first slot
  ptr, i64,       ; 7, 8: the slots of the results
  i64, i64,       ; 9: the bytes of a workspace on the stack, or 0; 10: where the arena starts in it
  i64             ; 11: whether to release the GIL
}

@name = internal constant [11 x i8] c"executable\00"
@complaint = internal constant [31 x i8] c"the executable takes %d arrays\00"
@method = constant { ptr, ptr, i32, ptr } { ptr @name, ptr @call, i32 128, ptr null }  ; METH_FASTCALL

@PyExc_TypeError = external global ptr
declare ptr @PyErr_Format(ptr, ptr, ...)
declare ptr @PyObject_CallNoArgs(ptr)
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()

; Runs Python's signal handlers, and returns whether one has raised.
define internal i1 @is_interrupted() {
  %state = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %has_raised = icmp ne i32 %status, 0
  ret i1 %has_raised
}

define internal i64 @pool_size(i64 %wanted) {
  ret i64 %wanted
}

define internal ptr @call(ptr %self, ptr %args, i64 %given) {
entry:
  %self_data = getelementptr i8, ptr %self, i64 $data
  %table = load ptr, ptr %self_data
  %call = load %Call, ptr %table
  %program = extractvalue %Call %call, 0
  %inputs = extractvalue %Call %call, 1
  %makers = extractvalue %Call %call, 2
  %maker_count = extractvalue %Call %call, 3
  %constants = extractvalue %Call %call, 4
  %constant_count = extractvalue %Call %call, 5
  %first_constant = extractvalue %Call %call, 6
  %results = extractvalue %Call %call, 7
  %result_count = extractvalue %Call %call, 8
  %stack_bytes = extractvalue %Call %call, 9
  %arena_offset = extractvalue %Call %call, 10
  %releases = extractvalue %Call %call, 11
  %is_right = icmp eq i64 %given, %inputs
  br i1 %is_right, label %begin, label %complain
complain:
  %error = load ptr, ptr @PyExc_TypeError
  %expected = trunc i64 %inputs to i32
  call ptr (ptr, ptr, ...) @PyErr_Format(ptr %error, ptr @complaint, i32 %expected)
  ret ptr null
begin:
  %array_count = add i64 %inputs, %maker_count
  %arena_slot = add i64 %first_constant, %constant_count
  %slot_count = add i64 %arena_slot, 1
  %arrays = alloca ptr, i64 %array_count
  %slots = alloca ptr, i64 %slot_count
  %stack = alloca i8, i64 %stack_bytes
  br label %gather

gather:
  %i = phi i64 [0, %begin], [%next_i, %note]
  %lacks_arrays = icmp ult i64 %i, %array_count
  br i1 %lacks_arrays, label %choose, label %place
choose:
  %is_input = icmp ult i64 %i, %inputs
  br i1 %is_input, label %take, label %make
take:
  %arg_at = getelementptr ptr, ptr %args, i64 %i
  %arg = load ptr, ptr %arg_at
  br label %note
make:
  %maker_number = sub i64 %i, %inputs
  %maker_at = getelementptr ptr, ptr %makers, i64 %maker_number
  %maker = load ptr, ptr %maker_at
  %made = call ptr @PyObject_CallNoArgs(ptr %maker)
  %has_raised = icmp eq ptr %made, null
  br i1 %has_raised, label %drop, label %note
note:
  %array = phi ptr [%arg, %take], [%made, %make]
  %array_at = getelementptr ptr, ptr %arrays, i64 %i
  store ptr %array, ptr %array_at
  %data_at = getelementptr i8, ptr %array, i64 $data
  %data = load ptr, ptr %data_at
  %slot = getelementptr ptr, ptr %slots, i64 %i
  store ptr %data, ptr %slot
  %next_i = add i64 %i, 1
  br label %gather

place:
  %constant_slots = getelementptr ptr, ptr %slots, i64 %first_constant
  %heap = load ptr, ptr %constant_slots
  %is_on_heap = icmp eq i64 %stack_bytes, 0
  %workspace = select i1 %is_on_heap, ptr %heap, ptr %stack
  %padded = getelementptr i8, ptr %workspace, i64 63
  %scratch = call ptr @llvm.ptrmask.p0.i64(ptr %padded, i64 -64)
  %arena = getelementptr i8, ptr %scratch, i64 %arena_offset
  %constant_bytes = mul i64 %constant_count, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %constant_slots, ptr %constants, i64 %constant_bytes, i1 false)
  %arena_at = getelementptr ptr, ptr %slots, i64 %arena_slot
  store ptr %arena, ptr %arena_at
  %holds_gil = icmp eq i64 %releases, 0
  br i1 %holds_gil, label %run, label %run_released
run:
  %has_run = call i1 @run_program(ptr %program, ptr %slots, ptr %scratch)
  br i1 %has_run, label %pack, label %drop
run_released:
  %state = call ptr @PyEval_SaveThread()
  %has_ended = call i1 @run_program(ptr %program, ptr %slots, ptr %scratch)
  call void @PyEval_RestoreThread(ptr %state)
  br i1 %has_ended, label %pack, label %drop

pack:
  %tuple = call ptr @PyTuple_New(i64 %result_count)
  %lacks_memory = icmp eq ptr %tuple, null
  br i1 %lacks_memory, label %drop, label %fill
fill:
  %j = phi i64 [0, %pack], [%next_j, %put]
  %lacks_results = icmp ult i64 %j, %result_count
  br i1 %lacks_results, label %put, label %drop
put:
  %number_at = getelementptr i64, ptr %results, i64 %j
  %number = load i64, ptr %number_at
  %result_at = getelementptr ptr, ptr %arrays, i64 %number
  %result = load ptr, ptr %result_at
  call void @Py_IncRef(ptr %result)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %j, ptr %result)
  %next_j = add i64 %j, 1
  br label %fill

drop:
  %answer = phi ptr [null, %make], [null, %run], [null, %run_released], [null, %pack],
                    [%tuple, %fill], [%answer, %release]
  %held = phi i64 [%i, %make], [%i, %run], [%i, %run_released], [%i, %pack],
                  [%i, %fill], [%last, %release]
  %owns_some = icmp ugt i64 %held, %inputs
  br i1 %owns_some, label %release, label %done
release:
  %last = sub i64 %held, 1
  %owned_at = getelementptr ptr, ptr %arrays, i64 %last
  %owned = load ptr, ptr %owned_at
  call void @Py_DecRef(ptr %owned)
  br label %drop
done:
  ret ptr %answer
}
