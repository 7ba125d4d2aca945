;; The type of the core module that holds QuickJS's memory, as the pinned jco makes it.
;; Its sizes are the least that the engine needs, so that every action's module has this one type.
(component
  (core type
    (module
      (import "wasi_snapshot_preview1" "reset_adapter_state" (func))
      (export "__stack_pointer" (global (mut i32)))
      (export "componentize_qjs_runtime.wasm:memory_base" (global i32))
      (export "componentize_qjs_runtime.wasm:table_base" (global i32))
      (export "wit-dylib.wasm:memory_base" (global i32))
      (export "wit-dylib.wasm:table_base" (global i32))
      (export "componentize_qjs_runtime.wasm:cabi_realloc" (global (mut i32)))
      (export "__heap_base" (global (mut i32)))
      (export "__heap_end" (global (mut i32)))
      (export "cabi_realloc" (func (param i32 i32 i32 i32) (result i32)))
      (export "wasi_snapshot_preview1:reset_adapter_state" (func))
      (export "__indirect_function_table" (table 725 funcref))
      (export "memory" (memory 3)))))
