import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;

/**
 * {@code Main Class.method ADDRESSES [ARG...]} runs one scenario and says "passed" or "failed: why".
 * {@code Main Class ADDRESSES} lists a class's scenarios. {@code Main serve} takes such
 * arguments from the test, a line at a time. The JVM halts without closing anything.
 */
public final class Main {
    private static final PrintStream TEST = System.out;
    private static final BlockingQueue<String> ANSWERS = new LinkedBlockingQueue<>();

    public static void main(String[] args) throws Exception {
        System.setOut(System.err);
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
        new Thread(Main::readAnswers).start();

        if (args[0].equals("serve")) {
            for (String outcome = "ready";;) {
                outcome = run(stopAt(outcome).split(" "));
            }
        }
        end(run(args));
    }

    private static String run(String[] args) throws Exception {
        String[] name = args[0].split("\\.");
        Class<? extends Scenarios> type = Class.forName(name[0]).asSubclass(Scenarios.class);
        if (name.length == 1) {
            return Arrays.stream(type.getDeclaredMethods()).filter(m -> Modifier.isPublic(m.getModifiers()))
                    .map(Method::getName).sorted().collect(Collectors.joining(" "));
        }
        Scenarios scenarios = type.getDeclaredConstructor().newInstance();
        scenarios.name = args[0];
        scenarios.nodes = List.of(args[1].split(","));
        scenarios.args = List.of(args).subList(2, args.length);
        try {
            type.getDeclaredMethod(name[1]).invoke(scenarios);
        } catch (InvocationTargetException e) {
            return report(e.getCause());
        }
        return "passed";
    }

    /** Tells the test that a point is reached, and waits for its answer. */
    static String stopAt(String point) throws InterruptedException {
        TEST.println(point);
        return ANSWERS.take();
    }

    /** Fails the scenario, from any thread. */
    static void fail(Throwable failure) {
        end(report(failure));
    }

    private static String report(Throwable failure) {
        failure.printStackTrace();
        return "failed: " + failure.toString().replace('\n', ' ');
    }

    private static synchronized void end(String lastLine) {
        TEST.println(lastLine);
        Runtime.getRuntime().halt(0);
    }

    private static void readAnswers() {
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
            input.lines().forEach(ANSWERS::add);
        } catch (IOException e) {
            fail(e);
        }
        end("failed: the test has gone");
    }
}
