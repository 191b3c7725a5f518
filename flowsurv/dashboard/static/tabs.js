// Keeps a browser's tabs on the same case. Each says which state it has drawn, and a tab with another draws again.

const channel = new BroadcastChannel("flowsurv-case");
let mounted = null;

// Without a state, every other tab draws again.
export const announce = (state = null) => channel.postMessage(state);

channel.onmessage = ({ data }) => mounted && data !== mounted.data && mounted.setTriggerValue("changed", Date.now());

export default function (component) {
  if (component.data !== mounted?.data) announce(component.data);
  mounted = component;
  // Streamlit may clean up an earlier call just before the next one begins.
  return () => setTimeout(() => mounted === component && (mounted = null));
}
