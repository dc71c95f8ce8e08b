// Package stages tests pipelines that read each other, on real agents, TAs, NATS and the verifier in one process.
package stages
