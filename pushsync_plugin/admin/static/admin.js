// Keeps the parts marked data-live current. The pages work without it.
(() => {
  const liveParts = () => document.querySelectorAll("#pushsync [data-live]");
  const inUse = (part) =>
    part.contains(document.activeElement) ||
    part.querySelector("details[open], :active") ||
    (!getSelection().isCollapsed && part.contains(getSelection().anchorNode));

  async function refresh() {
    const url = new URL(document.getElementById("pushsync").dataset.source, location.href);
    url.searchParams.set("unframed", "1");
    const reply = await fetch(url, { redirect: "error" });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("pushsync") || reply.status >= 500) throw new Error(reply.status);
    for (const part of liveParts()) {
      const fresh = page.getElementById(part.id);
      if (!fresh) return location.assign(document.getElementById("pushsync").dataset.home);
      if (!inUse(part) && fresh.innerHTML !== part.innerHTML) part.replaceWith(fresh);
    }
  }

  async function follow() {
    if (!document.hidden) {
      const stale = document.getElementById("ps-stale");
      stale.hidden = await refresh().then(() => true, () => false);
    }
    setTimeout(follow, 2000);
  }

  if (document.getElementById("pushsync").dataset.source && liveParts().length) {
    setTimeout(follow, 1000);
  }
})();
