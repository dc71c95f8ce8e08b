// Package cluster tests the chart on real kubelets, from the guide's first command to its last.
//
// `make e2e-cluster` runs it. It skips unless E2E_KUBECONFIG names a cluster of three or more nodes
// that has the images and no Tidelock. It never looks at KUBECONFIG.
package cluster
