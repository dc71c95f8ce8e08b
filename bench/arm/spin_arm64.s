#include "textflag.h"

TEXT ·spin(SB), NOSPLIT, $0-8
	MOVD rounds+0(FP), R0

round:
	SUBS $1, R0
	BNE  round
	RET
