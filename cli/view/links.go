package view

import (
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

func printablePeer(p v1alpha1.Peer) v1alpha1.Peer {
	p.Pipeline, p.PipelineUID, p.Node = kube.Printable(p.Pipeline), kube.Printable(p.PipelineUID), kube.Printable(p.Node)
	return p
}

func printableLinks(links []v1alpha1.LinkStatus) (printable []v1alpha1.LinkStatus) {
	for _, link := range links {
		link.Pipeline, link.OfflineNodes = kube.Printable(link.Pipeline), slices.Clone(link.OfflineNodes)
		for i, node := range link.OfflineNodes {
			link.OfflineNodes[i] = kube.Printable(node)
		}
		printable = append(printable, link)
	}
	return printable
}

// Links names the pipelines that one reads, with the first few of their nodes that are offline.
func Links(links []v1alpha1.LinkStatus) string {
	const maxNamed = 3
	var parts []string
	for _, link := range links {
		part, named := link.Pipeline, link.OfflineNodes[:min(len(link.OfflineNodes), maxNamed)]
		if more := int(link.Offline) - len(named); more > 0 {
			named = append(slices.Clip(named), fmt.Sprint(more, " more"))
		}
		if len(named) > 0 {
			part += " (offline: " + strings.Join(named, ", ") + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// Partition is empty for an instance that is no worker.
func Partition(w v1alpha1.Worker) string {
	if w.Of == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", w.Partition, w.Of)
}
