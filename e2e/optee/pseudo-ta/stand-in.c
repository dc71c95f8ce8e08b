/*
 * An ordinary TA that answers under the UUID of the attestation pseudo-TA, which the guest's OP-TEE lacks. It takes
 * the same parameters, but cannot measure its caller, and repeats the nonce in place of a signature.
 */
#include <pta_attestation.h>
#include <string.h>
#include <tee_internal_api.h>

#define IN TEE_PARAM_TYPE_MEMREF_INPUT
#define OUT TEE_PARAM_TYPE_MEMREF_OUTPUT
#define KEY_BYTES 384 /* OP-TEE's default */
#define DIGEST_BYTES 32

static TEE_Result give_key(TEE_Param *exponent, TEE_Param *modulus)
{
	if (exponent->memref.size < 3 || modulus->memref.size < KEY_BYTES)
		return TEE_ERROR_SHORT_BUFFER;
	memcpy(exponent->memref.buffer, "\1\0\1", exponent->memref.size = 3);
	memset(modulus->memref.buffer, 0xab, modulus->memref.size = KEY_BYTES);
	return TEE_SUCCESS;
}

static TEE_Result give_quote(const TEE_Param *nonce, TEE_Param *quote)
{
	const uint8_t *from = nonce->memref.buffer;
	uint8_t *to = quote->memref.buffer;

	if (!nonce->memref.size)
		return TEE_ERROR_BAD_PARAMETERS;
	if (quote->memref.size < DIGEST_BYTES + KEY_BYTES)
		return TEE_ERROR_SHORT_BUFFER;
	quote->memref.size = DIGEST_BYTES + KEY_BYTES;
	memset(to, 0xcd, DIGEST_BYTES);
	for (size_t i = 0; i < KEY_BYTES; i++)
		to[DIGEST_BYTES + i] = from[i % nonce->memref.size];
	return TEE_SUCCESS;
}

TEE_Result TA_InvokeCommandEntryPoint(void *session __unused, uint32_t command, uint32_t types, TEE_Param params[4])
{
	if (command == PTA_ATTESTATION_GET_PUBKEY && types == TEE_PARAM_TYPES(OUT, OUT, TEE_PARAM_TYPE_VALUE_OUTPUT, 0))
		return give_key(&params[0], &params[1]);
	if (command == PTA_ATTESTATION_HASH_TA_MEMORY && types == TEE_PARAM_TYPES(IN, OUT, 0, 0))
		return give_quote(&params[0], &params[1]);
	return TEE_ERROR_BAD_PARAMETERS;
}

TEE_Result TA_CreateEntryPoint(void) { return TEE_SUCCESS; }
void TA_DestroyEntryPoint(void) {}
TEE_Result TA_OpenSessionEntryPoint(uint32_t types __unused, TEE_Param params[4] __unused, void **session __unused) { return TEE_SUCCESS; }
void TA_CloseSessionEntryPoint(void *session __unused) {}
