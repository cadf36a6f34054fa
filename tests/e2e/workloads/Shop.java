import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** java Shop MODE SECONDS: Java whose callers are known. It needs only Java 8. */
public class Shop {
    static volatile long sink;
    static long end;

    static boolean goesOn() {
        return System.nanoTime() < end;
    }

    static class Cart {
        final List<String> items = new ArrayList<>();

        long total(long sum) {
            for (long n = 0; n < 60000; n++) sum = (sum ^ sum >>> 7) * 31 + n; // the hot line
            return sum;
        }

        boolean has(String item) {
            return items.contains(item);
        }
    }

    public static long spin(long sum, long count) {
        for (long n = 0; n < count; n++) sum = (sum ^ sum >>> 5) * 17 + n;
        return sum;
    }

    static void größe() {
        sink = spin(sink, 20000);
    }

    static void mix() {
        Cart cart = new Cart();
        Runnable task = () -> größe();
        for (int n = 0; n < 4000; n++) cart.items.add("item " + n);
        while (goesOn()) {
            sink = cart.total(sink);
            task.run();
            sink += cart.has("item none") ? 1 : 0;
        }
    }

    /* Most time here is in prologues, epilogues and stubs. Each of A, B and C calls only its own leaf. */
    interface Step { int run(int x); }
    static class A implements Step { public int run(int x) { return leafA(x) + 1; } }
    static class B implements Step { public int run(int x) { return leafB(x) + 2; } }
    static class C implements Step { public int run(int x) { return leafC(x) + 3; } }
    static int leafA(int x) { return x * 3; }
    static int leafB(int x) { return x ^ 5; }
    static int leafC(int x) { return x >>> 1; }
    static final Step[] STEPS = { new A(), new B(), new C() };

    static int dispatch(int x) {
        return STEPS[(x >>> 1) % 3].run(x) + x;
    }

    static void tiny() {
        while (goesOn())
            for (int n = 0; n < 100000; n++) sink = dispatch(n);
    }

    static void recurse(int depth) {
        if (depth == 0) größe();
        else recurse(depth - 1);
    }

    static void start(String name, Runnable body) {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
    }

    static void nap(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static final Object STOCK = new Object();

    static void restock(long millis) {
        synchronized (STOCK) {
            nap(millis);
        }
    }

    static void lookup() {
        synchronized (STOCK) {
            sink++;
        }
    }

    static void listen() {
        try {
            new ServerSocket(0, 1, java.net.InetAddress.getLoopbackAddress()).accept();
        } catch (IOException e) {
            throw new IllegalStateException(e);
        }
    }

    static void contend(long millis) {
        start("keeper of the stock room", () -> { while (true) { restock(millis); nap(1); } });
        nap(50);
        for (int n = 0; n < 3; n++) start("customer at the counter " + n, () -> { while (true) { lookup(); nap(1); } });
        start("doorman", Shop::listen);
        nap(50);
    }

    public static void even() { sink = spin(sink, 3000); }
    public static void odd() { sink = spin(sink, 3001); }

    /* Makes a class whose run() calls even() or odd(), as its own name says. */
    static class Maker extends ClassLoader {
        Runnable make(int number) throws Exception {
            String callee = number % 2 == 0 ? "even" : "odd", name = callee + "_" + number;
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            DataOutputStream out = new DataOutputStream(bytes);
            out.writeLong(0xcafebabe00000031L);
            out.writeShort(18);
            for (String text : new String[] { name, "java/lang/Object", "java/lang/Runnable", "Shop", "<init>", "()V", "run", callee, "Code" }) {
                out.writeByte(1);
                out.writeUTF(text);
            }
            for (int text = 1; text <= 4; text++) out.write(new byte[] { 7, 0, (byte) text });
            out.write(new byte[] { 12, 0, 5, 0, 6, 12, 0, 8, 0, 6, 10, 0, 11, 0, 14, 10, 0, 13, 0, 15 });
            out.write(new byte[] { 0, 33, 0, 10, 0, 11, 0, 1, 0, 12, 0, 0, 0, 2 });
            byte[][] bodies = { { 42, (byte) 183, 0, 16, (byte) 177 }, { 0, (byte) 184, 0, 17, (byte) 177 } };
            for (int n = 0; n < 2; n++) {
                out.write(new byte[] { 0, 1, 0, (byte) (5 + 2 * n), 0, 6, 0, 1, 0, 9, 0, 0, 0, 17, 0, 1, 0, 1, 0, 0, 0, 5 });
                out.write(bodies[n]);
                out.writeInt(0);
            }
            out.writeShort(0);
            return (Runnable) defineClass(name, bytes.toByteArray(), 0, bytes.size()).getConstructor().newInstance();
        }
    }

    /* Classes are unloaded after so many nanoseconds, and others take their memory. */
    static void churn(long interval) throws Exception {
        java.util.Random random = new java.util.Random(1);
        for (long collected = System.nanoTime(); goesOn();) {
            Runnable made = new Maker().make(100000 + random.nextInt(900000));
            for (int n = 0; n < 1000; n++) made.run();
            if (System.nanoTime() - collected > interval) {
                System.gc();
                collected = System.nanoTime();
            }
        }
    }

    static void resumed() {
        while (goesOn()) {
            LockSupport.parkNanos(1000);
            for (int n = 0; n < 100; n++) größe();
        }
    }

    static void virtual() throws Exception {
        Thread thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, (Runnable) Shop::resumed);
        thread.join();
    }

    static void serve(String mode) throws Exception {
        if (mode.equals("contend")) contend(100);
        if (mode.equals("stuck")) contend(1000000);
        System.out.println("ready");
        if (mode.equals("mix")) mix();
        if (mode.equals("tiny")) tiny();
        if (mode.equals("churn")) churn(200000000);
        if (mode.equals("purge")) churn(0);
        if (mode.equals("virtual")) virtual();
        while (mode.equals("deep") && goesOn()) recurse(400);
        while (goesOn()) nap(1000);
    }

    public static void main(String[] args) throws Exception {
        end = System.nanoTime() + (long) (Double.parseDouble(args[1]) * 1e9);
        serve(args[0]);
    }
}
