package stages

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

func (r *rig) drainedOn(pipeline, node string) {
	r.Helper()
	r.await(pipeline, "is drained on "+node, func(results []*client.Result) bool {
		return slices.ContainsFunc(results, func(result *client.Result) bool { return result.Drained && result.Node == node })
	})
}

func TestAWorkerThatLostItsDiskClosesNoWindowBetweenTwoRunsOfASite(t *testing.T) {
	r := newRig(t)
	r.apply(sites("east west"), stage{"total", "hub", reads("sites") + "window: {size: 60s}, " + sumByKey})
	west := r.dial("west").send(1, "a", 1).flush()
	for run := range int64(5) {
		r.dial("east").send(10*run, "a", 2).end()
		r.awaitReport("total", "hub", "has the rows of each run", func(report wire.InstanceReport) bool { return report.Rows.Read == run+1 })
	}

	// West's one run ends long before the hub has had all of east's again.
	r.nodes["hub"].kill()
	r.nodes["hub"].wipe()
	west.end()
	r.drainedOn("sites", "west")
	r.nodes["hub"].start()
	r.expect("total", "0 Verified [a 11]")
}

var seeds = flag.Uint64("seeds", 2, "how many random runs of a chain to try")

// Two sites feed two workers and a total. Any part may crash meanwhile.
func TestRandomCrashesOfAChainGiveTheModelsTotals(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			every := int64(20 * (1 + random.IntN(2)))
			r.apply(sites("east west"),
				stage{"middle", "w0 w1", "readBy: [total], " + shares("sites", 2) + "window: {size: 20s}, " + sumByKey},
				stage{"total", "hub", reads("middle") + fmt.Sprintf("window: {size: 40s, every: %ds}, ", every) + sumByKey})

			sums, senders := map[int64]map[string]int64{}, []sender{r.dial("east"), r.dial("west")}
			for now, round := int64(0), 0; round < 6; round++ {
				for range 1 + random.IntN(12) {
					now += []int64{0, 1, 3, 7, 50}[random.IntN(5)]
					key, value := string(rune('a'+random.IntN(5))), random.Int64N(1000)
					senders[random.IntN(2)].send(now, key, value)
					for start := now / every * every; start > now-40; start -= every {
						if sums[start] == nil {
							sums[start] = map[string]int64{}
						}
						sums[start][key] += value
					}
				}
				senders[0].flush()
				senders[1].flush()
				switch victim := []string{"east", "west", "w0", "w1", "hub", "verifier"}[random.IntN(6)]; victim {
				case "verifier":
					r.stopVerifier()
					r.startVerifier()
				default:
					// A site's disk has rows that nobody else has.
					if r.nodes[victim].kill(); victim != "east" && victim != "west" && random.IntN(2) == 0 {
						r.nodes[victim].wipe()
					}
					r.nodes[victim].start()
				}
			}
			senders[0].end()
			senders[1].end()

			var want []string
			for _, start := range slices.Sorted(maps.Keys(sums)) {
				line := fmt.Sprint(start, " Verified")
				for _, key := range slices.Sorted(maps.Keys(sums[start])) {
					line += fmt.Sprintf(" [%s %d]", key, sums[start][key])
				}
				want = append(want, line)
			}
			r.expect("total", want...)
		})
	}
}
