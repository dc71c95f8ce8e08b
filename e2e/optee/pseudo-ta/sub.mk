global-incdirs-y += .
srcs-y += stand-in.c
