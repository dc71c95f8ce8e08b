// Asks the server for screens, and withdraws the last one when no newer comes. The server judges all else.

const refreshMs = 1_000;
// leaseMs is how long a screen is believed, from when it was asked for.
const leaseMs = 10_000;

// follow calls show with each screen. It returns a function that asks for one at once.
export function follow(query, show) {
  let last = {}, believedUntil = Infinity, asking, timer;

  function withdraw(cause) {
    believedUntil = Infinity;
    show(withdrawn(last, cause));
  }

  async function ask() {
    clearTimeout(timer);
    asking?.abort();
    const mine = asking = new AbortController(), asked = Date.now();
    try {
      const answer = await fetch(`screen?${query()}`, { signal: AbortSignal.any([mine.signal, AbortSignal.timeout(leaseMs)]) });
      if (!answer.ok) throw new Error(`${answer.status} ${answer.statusText}`);
      last = await answer.json();
      believedUntil = asked + leaseMs;
      if (!lapsed()) show(last);
    } catch (error) {
      if (mine.signal.aborted) return;
      withdraw(error.name === "TimeoutError" ? silence : error.message);
    }
    timer = setTimeout(ask, refreshMs);
  }

  // This goes by the wall clock, since timers stand still in a hidden tab and a sleeping laptop.
  function lapsed() {
    if (Date.now() <= believedUntil) return false;
    withdraw(silence);
    return true;
  }

  setInterval(lapsed, 250);
  document.addEventListener("visibilitychange", lapsed);
  ask();
  return ask;
}

const silence = `no answer for ${leaseMs / 1000} s`;

const good = state => state === "Verified" || state === "Attested";

// withdrawn keeps a screen's bad news, and turns its good news into Unknown.
function withdrawn(screen, cause) {
  const { grid = [], pipelines = [], instances = [], explanation, ...rest } = screen;
  const reason = "ServerLost";
  const doubt = (row, field = "verdict") =>
    good(row[field]) ? { ...row, [field]: "Unknown", reason, message: "", meaning: `It last said ${row[field]}.` } : row;
  const unknown = grid.filter(band => good(band.state)).flatMap(band => band.cells.map(({ node }) => ({ node, reason })));
  return {
    ...rest,
    headline: { state: "Stale", text: "Nothing is current", outage: `This page has lost tidelock web (${cause}), and keeps trying.` },
    summary: "",
    grid: grid.filter(band => !good(band.state)).concat(unknown.length ? { state: "Unknown", cells: unknown } : []),
    pipelines: pipelines.map(p => ({ ...doubt(p), counts: p.counts?.map(count => doubt(count)) })),
    instances: instances.map(i => doubt(i)),
    explanation: explanation && { ...doubt(explanation, "state"), groups: explanation.groups?.map(group => doubt(group)) },
  };
}
