apiVersion: v2
name: tidelock
description: Verified stream analytics on edge nodes that cannot be trusted
type: application
# `make images` tags the images with appVersion. A test holds both to the command line's version.
version: 0.2.0
appVersion: 0.2.0
# A service account token names its node from 1.30 on.
kubeVersion: ">=1.30.0-0"
keywords: [edge, streaming, attestation, trustzone, op-tee]
annotations:
  artifacthub.io/license: Apache-2.0
