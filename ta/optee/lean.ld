/* A panic ends the TA, so nothing unwinds. OP-TEE's stack traces follow frame pointers. */
SECTIONS { /DISCARD/ : { *(.eh_frame .eh_frame.* .gcc_except_table .gcc_except_table.*) } }
