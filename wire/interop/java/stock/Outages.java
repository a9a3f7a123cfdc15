import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** Checks that an application's threads all go on, and that nothing is lost, while the test restarts nodes. */
final class Outages {
    /** Sends one text, or throws. */
    interface Sender {
        void send(String text) throws Exception;
    }

    /** Senders wait beyond this, so that the receivers soon catch up at the end. */
    private static final int MAX_BACKLOG = 500;

    private final Map<String, AtomicInteger> progress = new ConcurrentHashMap<>();
    private final Set<String> confirmed = ConcurrentHashMap.newKeySet();
    private final Set<String> received = ConcurrentHashMap.newKeySet();
    private final AtomicInteger senders = new AtomicInteger();
    private volatile boolean sending = true;

    /** Starts a thread that sends until the end, and goes on after every error. */
    void keepSending(String name, Sender sender) {
        AtomicInteger count = counter(name);
        senders.incrementAndGet();
        Scenarios.background(() -> {
            for (int n = 0; sending; n++) {
                try {
                    sender.send(name + " " + n);
                    confirmed.add(name + " " + n);
                    count.incrementAndGet();
                } catch (Exception e) {
                    System.err.println(name + " " + n + " is in doubt: " + e);
                    Thread.sleep(100);
                }
                do {
                    Thread.sleep(5);
                } while (sending && confirmed.size() - received.size() > MAX_BACKLOG);
            }
            senders.decrementAndGet();
        }).setName(name);
    }

    /** Returns what a consumer must call for each message. Only a marked message may come twice. */
    Scenarios.Handler receiver(String name) {
        AtomicInteger count = counter(name);
        return message -> {
            String text = message.getBody(String.class);
            if (message.getJMSRedelivered()) {
                received.add(text);
            } else if (!received.add(text)) {
                Main.fail(new AssertionError(text + " came again unmarked"));
            }
            count.incrementAndGet();
        };
    }

    private AtomicInteger counter(String name) {
        return progress.computeIfAbsent(name, key -> new AtomicInteger());
    }

    /** Says "working" whenever every thread has made progress, until the test answers "finish". */
    void endure() throws Exception {
        try {
            do {
                progress.values().forEach(count -> count.set(0));
                Scenarios.eventually("every thread to work", () -> progress.values().stream().allMatch(count -> count.get() >= 3));
            } while (!Main.stopAt("working").equals("finish"));
            sending = false;
            Scenarios.eventually("the senders to end", () -> senders.get() == 0);
            Scenarios.eventually("every confirmed message", () -> received.containsAll(confirmed));
        } catch (AssertionError e) {
            printStuckThreads();
            throw new AssertionError(e.getMessage() + "; progress: " + new TreeMap<>(progress));
        }
    }

    private void printStuckThreads() {
        Thread.getAllStackTraces().forEach((thread, stack) -> {
            AtomicInteger count = progress.get(thread.getName());
            if (count != null && count.get() < 3) {
                Throwable where = new Throwable(thread.getName() + " is stuck");
                where.setStackTrace(stack);
                where.printStackTrace();
            }
        });
    }
}
