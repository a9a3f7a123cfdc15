// Shows a message's body as text, JSON or hex.
/** @import { Content } from '../core/dom.js' */
import { h } from '../core/dom.js';
import { bytes } from '../core/format.js';
import { segments } from './fields.js';
import { empty, notice } from './parts.js';

const hexWidth = 16;
// Indentation stops growing here, or a body of brackets would take its length squared.
const deepestIndent = 32;

/** @param {Api['Message']} m */
export const bodyBytes = (m) => (m.body_base64 ? Uint8Array.from(atob(m.body_base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(m.body ?? ''));

/** Returns the body as text, or undefined if it is binary. @param {Api['Message']} m */
export function bodyText(m) {
  if (!m.body_base64) return m.body ?? '';
  const text = new TextDecoder().decode(bodyBytes(m), { stream: m.truncated });
  return /[\0-\x08\x0e-\x1f\ufffd]/.test(text) ? undefined : text;
}

/** @param {Uint8Array} data */
export const hexPairs = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

/** @param {Uint8Array} data */
function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += hexWidth) {
    const row = data.subarray(at, at + hexWidth);
    lines.push(`${at.toString(16).padStart(6, '0')}  ${hexPairs(row).padEnd(3 * hexWidth)} ${String.fromCharCode(...row).replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}

/** @param {string} text */
function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indents the tokens as they were written. Parsing would round long numbers, and drop repeated keys. @param {string} text */
function indentJSON(text) {
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  const all = document.createDocumentFragment();
  let depth = 0;
  /** @param {number} step */
  const newLine = (step) => `\n${'  '.repeat(Math.min((depth += step), deepestIndent))}`;
  tokens.forEach((token, i) => {
    if (token === '{' || token === '[') all.append(token + newLine(1));
    else if (token === '}' || token === ']') all.append(newLine(-1) + token);
    else if (token === ',' || token === ':') all.append(token + (token === ',' ? newLine(0) : ' '));
    else all.append(h('span', { class: tokens[i + 1] === ':' ? 'accent' : token.startsWith('"') ? 'good' : 'warn' }, token));
  });
  return all;
}

/** @param {Api['Message']} m @param {Content} action */
export function bodyView(m, action) {
  const data = bodyBytes(m);
  if (!data.length) return empty('No body', 'This message has only headers and properties.');
  const text = bodyText(m);
  const json = text !== undefined && isJSON(text);
  const shown = h('pre', { tabindex: 0, 'aria-label': 'Body' });
  /** @param {string} form */
  function show(form) {
    shown.className = `body ${form}`;
    shown.replaceChildren(form === 'hex' ? hexDump(data) : form === 'json' ? indentJSON(text ?? '') : text ?? new TextDecoder().decode(data));
  }
  const first = json ? 'json' : text === undefined ? 'hex' : 'text';
  show(first);
  return [
    h('div', { class: 'toolbar' }, segments('form', json ? [['text', 'Text'], ['json', 'JSON'], ['hex', 'Hex']] : [['text', 'Text'], ['hex', 'Hex']], first, show), action),
    m.truncated && notice('', `This is the first ${bytes(data.length)} of ${bytes(m.body_size)}.`),
    shown,
  ];
}
