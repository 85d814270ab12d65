// Keeps the parts marked data-live current. The pages work without it.
(() => {
  const liveParts = () => document.querySelectorAll("#pushsync [data-live]");

  // Changes as little as it can, and never replaces what has the focus or is being clicked.
  function renew(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    const alike =
      old.nodeType === Node.ELEMENT_NODE &&
      old.nodeName === fresh.nodeName &&
      old.id === fresh.id &&
      old.childNodes.length === fresh.childNodes.length &&
      !old.matches("a, form");
    if (alike) {
      for (const { name } of [...old.attributes]) {
        if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      [...fresh.childNodes].forEach((child, place) => renew(old.childNodes[place], child));
    } else if (!old.contains(document.activeElement) && !old.matches?.(":active")) {
      old.replaceWith(fresh);
    }
  }

  async function refresh() {
    const url = new URL(document.getElementById("pushsync").dataset.source, location.href);
    url.searchParams.set("unframed", "1");
    const reply = await fetch(url, { redirect: "error" });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("pushsync") || reply.status >= 500) throw new Error(reply.status);
    for (const part of liveParts()) {
      const fresh = page.getElementById(part.id);
      if (!fresh) return location.assign(document.getElementById("pushsync").dataset.home);
      renew(part, fresh);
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
