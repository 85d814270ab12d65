// Keeps the parts marked data-live current, and ignores a double click. The pages work without it.
(() => {
  const root = document.getElementById("pushsync");
  const liveParts = () => root.querySelectorAll("[data-live]");
  const CONTROLS = "a, button, summary, input:not([type=hidden])";

  // What a control does, so that it is found again in a fresh page.
  const purpose = (control) =>
    [control.getAttribute("href"), control.form?.getAttribute("action"), control.name,
      control.getAttribute("aria-label") ?? control.textContent].join();

  function alike(old, fresh) {
    return (
      old.nodeType === Node.ELEMENT_NODE &&
      old.nodeName === fresh.nodeName &&
      old.id === fresh.id &&
      old.childNodes.length === fresh.childNodes.length &&
      (!old.matches(CONTROLS) || purpose(old) === purpose(fresh))
    );
  }

  // Changes as little as it can.
  function renew(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (alike(old, fresh)) {
      for (const { name } of [...old.attributes]) {
        if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      [...fresh.childNodes].forEach((child, place) => renew(old.childNodes[place], child));
    } else {
      old.replaceWith(fresh);
    }
  }

  // The focus, and what was typed, pass to the same control in the renewed part.
  function renewKeepingFocus(part, fresh) {
    const focused = part.contains(document.activeElement) && document.activeElement;
    const wanted = focused && purpose(focused);
    renew(part, fresh);
    if (!focused || (focused.isConnected && purpose(focused) === wanted)) return;
    const renewed = document.getElementById(part.id);
    const same = [...renewed.querySelectorAll(CONTROLS)].find((each) => purpose(each) === wanted);
    if (same?.matches("input")) same.value = focused.value;
    if (!same) renewed.tabIndex = -1;
    (same ?? renewed).focus({ preventScroll: true });
  }

  async function refresh() {
    const url = new URL(root.dataset.source, location.href);
    url.searchParams.set("unframed", "1");
    const reply = await fetch(url, { redirect: "error" });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("pushsync") || reply.status >= 500) throw new Error(reply.status);
    for (const part of liveParts()) {
      const fresh = page.getElementById(part.id);
      if (!fresh) return location.assign(root.dataset.home);
      // What is being clicked waits for the next round.
      if (!part.matches(":active")) renewKeepingFocus(part, fresh);
    }
  }

  async function follow() {
    if (!document.hidden) {
      const stale = document.getElementById("ps-stale");
      stale.hidden = await refresh().then(() => true, () => false);
    }
    setTimeout(follow, 2000);
  }

  // The server does the work only once anyway, but a second request would discard the first's page.
  let sentAt = -Infinity;
  root.addEventListener("submit", (event) => {
    if (event.timeStamp - sentAt < 1000) event.preventDefault();
    else sentAt = event.timeStamp;
  });

  if (root.dataset.source && liveParts().length) setTimeout(follow, 1000);
})();
