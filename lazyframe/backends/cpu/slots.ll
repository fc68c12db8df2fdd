; Python builtins that move arrays out of and into the slots of tensors' nodes.
; `self` is an array that holds a %Table, and then a shape, a dtype and a device for each tensor.

%Table = type {
  i64, i64, i64,  ; 0: the tensors; 1: the first that is read; 2: the first that is written
  i64,            ; 3: the result that goes to that one
  ptr, ptr,       ; 4, 5: the classes of tensors and of nodes
  i64,            ; 6: the offset of a tensor's node
  i64, i64, i64,  ; 7, 8, 9: the offsets of a node's shape, dtype and value
  i64, ptr        ; 10: that of its device; 11: the device of a node that has none
}

@slots_name = internal constant [6 x i8] c"slots\00"
@take_method = constant { ptr, ptr, i32, ptr } { ptr @slots_name, ptr @take, i32 128, ptr null }
@put_method = constant { ptr, ptr, i32, ptr } { ptr @slots_name, ptr @put, i32 128, ptr null }

@_Py_NoneStruct = external global i8
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PySequence_GetItem(ptr, i64)

define internal ptr @field(ptr %object, i64 %offset) {
  %at = getelementptr i8, ptr %object, i64 %offset
  %field = load ptr, ptr %at
  ret ptr %field
}

; take(*tensors) returns the arrays, and then the written tensors' nodes. It returns None unless
; each has its type and a value, and nothing else refers to a written one's node or array.
define internal ptr @take(ptr %self, ptr %tensors, i64 %given) {
entry:
  %words = call ptr @field(ptr %self, i64 $data)
  %table = load %Table, ptr %words
  %count = extractvalue %Table %table, 0
  %first_read = extractvalue %Table %table, 1
  %first_written = extractvalue %Table %table, 2
  %tensor_class = extractvalue %Table %table, 4
  %node_class = extractvalue %Table %table, 5
  %node_offset = extractvalue %Table %table, 6
  %shape_offset = extractvalue %Table %table, 7
  %dtype_offset = extractvalue %Table %table, 8
  %value_offset = extractvalue %Table %table, 9
  %device_offset = extractvalue %Table %table, 10
  %cpu = extractvalue %Table %table, 11
  %types = getelementptr %Table, ptr %words, i64 1
  %arrays = sub i64 %count, %first_read
  %nodes = sub i64 %count, %first_written
  %length = add i64 %arrays, %nodes
  %tuple = call ptr @PyTuple_New(i64 %length)
  %lacks_memory = icmp eq ptr %tuple, null
  br i1 %lacks_memory, label %done, label %next
next:
  %i = phi i64 [0, %entry], [%next_i, %step]
  %has_more = icmp ult i64 %i, %count
  br i1 %has_more, label %open, label %done
open:
  %tensor_at = getelementptr ptr, ptr %tensors, i64 %i
  %tensor = load ptr, ptr %tensor_at
  %class_at = getelementptr i8, ptr %tensor, i64 $class
  %class = load ptr, ptr %class_at
  %is_tensor = icmp eq ptr %class, %tensor_class
  br i1 %is_tensor, label %find_node, label %refuse
find_node:
  %node_at = getelementptr i8, ptr %tensor, i64 %node_offset
  %node = load ptr, ptr %node_at
  %is_unset = icmp eq ptr %node, null
  br i1 %is_unset, label %refuse, label %open_node
open_node:
  %kind_at = getelementptr i8, ptr %node, i64 $class
  %kind = load ptr, ptr %kind_at
  %is_node = icmp eq ptr %kind, %node_class
  br i1 %is_node, label %compare_dtype, label %refuse
compare_dtype:
  %wanted_dtype_at = getelementptr { ptr, ptr, ptr }, ptr %types, i64 %i, i32 1
  %wanted_dtype = load ptr, ptr %wanted_dtype_at
  %dtype_at = getelementptr i8, ptr %node, i64 %dtype_offset
  %dtype = load ptr, ptr %dtype_at
  %has_dtype = icmp eq ptr %dtype, %wanted_dtype
  %wanted_device_at = getelementptr { ptr, ptr, ptr }, ptr %types, i64 %i, i32 2
  %wanted_device = load ptr, ptr %wanted_device_at
  %claimed_at = getelementptr i8, ptr %node, i64 %device_offset
  %claimed = load ptr, ptr %claimed_at
  %is_unclaimed = icmp eq ptr %claimed, @_Py_NoneStruct
  %device = select i1 %is_unclaimed, ptr %cpu, ptr %claimed
  %has_device = icmp eq ptr %device, %wanted_device
  %has_both = and i1 %has_dtype, %has_device
  br i1 %has_both, label %compare_shape, label %refuse
compare_shape:
  %wanted_shape_at = getelementptr { ptr, ptr, ptr }, ptr %types, i64 %i, i32 0
  %wanted_shape = load ptr, ptr %wanted_shape_at
  %shape_at = getelementptr i8, ptr %node, i64 %shape_offset
  %shape = load ptr, ptr %shape_at
  %answer = call i32 @PyObject_RichCompareBool(ptr %shape, ptr %wanted_shape, i32 2)  ; Py_EQ
  %has_shape = icmp eq i32 %answer, 1
  br i1 %has_shape, label %typed, label %refuse
typed:
  %is_read = icmp uge i64 %i, %first_read
  br i1 %is_read, label %find_value, label %step
find_value:
  %value_at = getelementptr i8, ptr %node, i64 %value_offset
  %value = load ptr, ptr %value_at
  %is_pending = icmp eq ptr %value, @_Py_NoneStruct
  br i1 %is_pending, label %refuse, label %computed
computed:
  %place = sub i64 %i, %first_read
  %is_written = icmp uge i64 %i, %first_written
  br i1 %is_written, label %count_references, label %keep_value
count_references:
  %node_references = load i64, ptr %node
  %value_references = load i64, ptr %value
  %references = add i64 %node_references, %value_references
  %is_alone = icmp eq i64 %references, 2
  br i1 %is_alone, label %keep_node, label %refuse
keep_node:
  %node_place = add i64 %place, %nodes
  call void @Py_IncRef(ptr %node)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %node_place, ptr %node)
  br label %keep_value
keep_value:
  call void @Py_IncRef(ptr %value)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %place, ptr %value)
  br label %step
step:
  %next_i = add i64 %i, 1
  br label %next
refuse:
  call void @Py_DecRef(ptr %tuple)
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
done:
  ret ptr %tuple
}

; put(taken, results) gives each written node its result.
define internal ptr @put(ptr %self, ptr %args, i64 %given) {
entry:
  %words = call ptr @field(ptr %self, i64 $data)
  %table = load %Table, ptr %words
  %count = extractvalue %Table %table, 0
  %first_read = extractvalue %Table %table, 1
  %first_written = extractvalue %Table %table, 2
  %first_result = extractvalue %Table %table, 3
  %value_offset = extractvalue %Table %table, 9
  %arrays = sub i64 %count, %first_read
  %nodes = sub i64 %count, %first_written
  %taken = load ptr, ptr %args
  %results = call ptr @field(ptr %args, i64 8)
  br label %next
next:
  %i = phi i64 [0, %entry], [%next_i, %replace]
  %has_more = icmp ult i64 %i, %nodes
  br i1 %has_more, label %find, label %done
find:
  %result_place = add i64 %first_result, %i
  %result = call ptr @PySequence_GetItem(ptr %results, i64 %result_place)
  %has_raised = icmp eq ptr %result, null
  br i1 %has_raised, label %fail, label %replace
replace:
  %node_place = add i64 %arrays, %i
  %node = call ptr @PyTuple_GetItem(ptr %taken, i64 %node_place)
  %value_at = getelementptr i8, ptr %node, i64 %value_offset
  %old = load ptr, ptr %value_at
  store ptr %result, ptr %value_at
  call void @Py_DecRef(ptr %old)
  %next_i = add i64 %i, 1
  br label %next
fail:
  ret ptr null
done:
  call void @Py_IncRef(ptr @_Py_NoneStruct)
  ret ptr @_Py_NoneStruct
}
