// Refreshes elements marked data-live, unless they contain the focus or a text selection.
const REFRESH_INTERVAL_MS = 3000;
const staleNotice = document.querySelector("#stale");
const pauseCheckbox = document.querySelector("#pause");

async function refreshLiveElements() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.redirected) return location.reload(); // The session has expired.
  if (!response.ok) throw new Error(`status ${response.status}`);
  const updatedDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const element of document.querySelectorAll("[data-live]")) {
    const selection = getSelection();
    const isInUse =
      element.contains(document.activeElement) ||
      (!selection.isCollapsed && selection.containsNode(element, true));
    const replacement = updatedDocument.getElementById(element.id);
    if (replacement && !isInUse && !element.isEqualNode(replacement)) {
      element.replaceWith(replacement);
    }
  }
}

async function pollForUpdates() {
  if (!document.hidden && !pauseCheckbox.checked) {
    staleNotice.hidden = await refreshLiveElements().then(() => true, () => false);
  }
  setTimeout(pollForUpdates, REFRESH_INTERVAL_MS);
}

if (pauseCheckbox) setTimeout(pollForUpdates, REFRESH_INTERVAL_MS);

// Replace the POST history entry so that a reload cannot resubmit the form and issue another key.
const canonicalLink = document.querySelector("link[rel=canonical]");
if (canonicalLink) history.replaceState(null, "", canonicalLink.href);
