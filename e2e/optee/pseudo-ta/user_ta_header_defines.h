#include <pta_attestation.h>

#define TA_UUID PTA_ATTESTATION_UUID
#define TA_FLAGS 0
#define TA_STACK_SIZE (2 * 1024)
#define TA_DATA_SIZE (16 * 1024)
